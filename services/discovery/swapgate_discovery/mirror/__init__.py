"""Pool state that follows the chain, and the streams that carry it to the router.

A chain has one mirror for all streams, which drops the pools that nobody watches. `loading` reads a new
pair at the head's hash, and `following` carries it from block to block by logs. After several blocks it
also asks for the old head, whose hash rules out a reorg.

V4 pools with odd fees or hooks are found from Initialize events: as they happen, and by `scans`, each of at
most 12 requests, which go further back every hour. A watch waits for a scan, three seconds at most, only
when a token has no other pool.
"""
