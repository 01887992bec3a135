"""The two gRPC services: `service` is the router's, and `admin_service` the owner's, behind `proofs`."""
