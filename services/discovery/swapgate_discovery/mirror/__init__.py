"""Pool state at a cost that follows demand, and the streams that carry it to the router.

A chain has one mirror for all streams, which drops the pools that nobody holds. `demand` and `stream` serve
Hedera too, and the rest is for EVM chains. While no pair is watched, `loading` reads the held pools in one
call when a stream asks, and nothing runs between two such reads.

While a pair is watched, `following` carries the state from block to block by logs. They come from `feed`
where the chain has a WebSocket, and otherwise by polling. After several blocks a poll also asks for the old
head, whose hash rules out a reorg.

V4 pools with odd fees or hooks are found from Initialize events: as they happen while the chain is followed,
and by `scans`, each of at most 12 requests, which go further back each time. A request waits for a scan,
three seconds at most, only when a token has no other pool.
"""
