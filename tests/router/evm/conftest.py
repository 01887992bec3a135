from tests.router.pipeline.conftest import no_nonce_is_left_stuck, spent, stack  # noqa: F401
