"""What every service needs to run. Start at `serving`.

Starting    serving runs a service; binding opens its socket; locks keeps it single; children, for `up`
            loading and optional_packages make its imports quick
Each call   guard wraps every handler: admission checks bearer (tokens), tls and quota; call_records notes it
Calling     channels opens one to a service; relay fails over among several; probe asks for health
Protobuf    statuses converts errors; messages and pool_messages convert the library's types
Settings    config loads swapgate.toml and variables; files reads and explains what people write
Storage     database runs transactions on SQLite or postgres; store_moves says which; disk writes files
            prepared runs a hot statement with little overhead
Monitoring  logs; metrics, fed by metric_readings; traces, if trace_switch says so; correlation has their ids
"""
