"""What the stand-ins accept. An unknown field is an error, and so is null."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from swapgate.core.addresses import Address
from swapgate.core.fields import OneOrMore
from swapgate_devnet.hosted.spoke_pool import NO_RELAYER


def _digits(value: object) -> int:
    if not isinstance(value, str) or not re.fullmatch(r"[0-9]{1,78}", value):
        raise ValueError("must be a string of digits")
    return int(value)


Account = Annotated[Address, Field(pattern=r"^0x[0-9a-fA-F]{40}$"), AfterValidator(str.lower)]
Hash = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
Hex = Annotated[str, Field(pattern=r"^0x(?:[0-9a-fA-F]{2})+$")]
Amount = Annotated[int, Field(gt=0, lt=2**160), BeforeValidator(_digits)]
ChainId = Annotated[int, BeforeValidator(lambda value: _digits(value) if isinstance(value, str) else value)]
Urgency = Literal["NORMAL", "FAST", "URGENT", "normal", "fast", "urgent"]
Protocol = Literal["V2", "V3", "V4", "UNISWAPX_V2", "UNISWAPX_V3", "UNISWAPX_LATEST"]
Status = Literal["open", "filled", "expired", "cancelled", "error", "insufficient-funds", "unverified"]
ServiceType = Literal["Dutch", "Dutch_V2", "Dutch_V3", "Priority"]


class _Part(BaseModel):
    """Part of a quote that comes back, with more fields than are read."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class _Request(_Part):
    """A request's body or query, in which every field must be known."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="after")
    def _no_nulls(self) -> Self:
        for name in self.model_fields_set:
            if getattr(self, name) is None:
                raise ValueError(f"{to_camel(name)} must not be null")
        return self


class ApprovalRequest(_Request):
    """The body of `/check_approval`."""

    wallet_address: Account
    token: Account
    amount: Amount
    chain_id: ChainId
    token_out: Account | None = None
    token_out_chain_id: ChainId | None = None
    include_gas_info: bool = False
    urgency: Urgency = "URGENT"


class QuoteRequest(_Request):
    """The body of `/quote`."""

    type: Literal["EXACT_INPUT", "EXACT_OUTPUT"]
    amount: Amount
    token_in: Account
    token_out: Account
    token_in_chain_id: ChainId
    token_out_chain_id: ChainId
    swapper: Account
    recipient: Account | None = None
    slippage_tolerance: float | None = Field(None, ge=0, le=100)
    auto_slippage: Literal["DEFAULT"] | None = None
    protocols: list[Protocol] | None = Field(None, min_length=1)
    routing_preference: Literal["BEST_PRICE", "FASTEST"] = "BEST_PRICE"
    hooks_options: Literal["V4_HOOKS_INCLUSIVE", "V4_HOOKS_ONLY", "V4_NO_HOOKS"] = "V4_HOOKS_INCLUSIVE"
    permit_amount: Literal["FULL", "EXACT"] = "FULL"
    generate_permit_as_transaction: bool = False
    spread_optimization: Literal["EXECUTION", "PRICE"] = "EXECUTION"
    urgency: Urgency = "URGENT"

    @property
    def slippage_bps(self) -> int:
        return 50 if self.slippage_tolerance is None else round(self.slippage_tolerance * 100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.slippage_tolerance is None) == (self.auto_slippage is None):
            raise ValueError("give exactly one of slippageTolerance and autoSlippage")
        if self.slippage_tolerance not in (None, self.slippage_bps / 100):
            raise ValueError("slippageTolerance has at most two decimals")
        if self.protocols and "routing_preference" in self.model_fields_set:
            raise ValueError("give protocols or routingPreference, not both")
        if sum(name.startswith("UNISWAPX") for name in self.protocols or ()) > 1:
            raise ValueError("protocols may name one version of UniswapX")
        if (self.token_in, self.token_in_chain_id) == (self.token_out, self.token_out_chain_id):
            raise ValueError("tokenIn and tokenOut are the same")
        return self


class Sold(_Part):
    """A quote's input."""

    token: Account
    amount: Amount
    maximum_amount: Amount


class Bought(_Part):
    """A quote's output."""

    token: Account
    amount: Amount
    minimum_amount: Annotated[int, BeforeValidator(_digits)]
    recipient: Account


class RoutePool(_Part):
    """One pool of a quote's route."""

    address: Annotated[str, AfterValidator(str.lower)]


class SwapQuote(_Part):
    """A quote for a swap or a bridge, as it comes back to `/swap`."""

    chain_id: ChainId
    swapper: Account
    trade_type: Literal["EXACT_INPUT", "EXACT_OUTPUT"]
    input: Sold
    output: Bought
    quote_id: str = ""
    route: tuple[list[RoutePool]] | None = None
    destination_chain_id: ChainId | None = None
    quote_timestamp: int | None = Field(None, ge=0, lt=2**32)
    fill_deadline: int | None = Field(None, ge=0, lt=2**32)
    exclusive_relayer: Account = NO_RELAYER
    exclusivity_deadline: int = Field(0, ge=0, lt=2**32)


class SwapRequest(_Request):
    """The body of `/swap`."""

    quote: SwapQuote
    signature: Hex | None = None
    permit_data: dict[str, Any] | None = None
    deadline: int | None = Field(None, gt=0, lt=2**64)
    simulate_transaction: bool = False
    refresh_gas_price: bool = False
    include_gas_info: bool = False
    safety_mode: Literal["SAFE"] | None = None
    urgency: Urgency = "URGENT"

    @model_validator(mode="after")
    def _together(self) -> Self:
        if (self.signature is None) != (self.permit_data is None):
            raise ValueError("signature and permitData go together")
        return self


class OrderQuote(_Part):
    """A quote for an order, as it comes back to `/order`."""

    encoded_order: Hex
    order_id: Hash
    order_info: dict[str, Any]
    quote_id: str = ""


class OrderRequest(_Request):
    """The body of `/order`."""

    signature: Hex
    quote: OrderQuote
    routing: Literal["DUTCH_V2", "DUTCH_V3", "PRIORITY"]


class PostedOrder(_Request):
    """The body of the order service's `/dutch-auction/order`."""

    encoded_order: Hex
    signature: Hex
    chain_id: int
    order_type: ServiceType = "Dutch"
    quote_id: str = ""


class OrdersQuery(_Request):
    """The filters that both listings of orders take."""

    order_status: Status | None = None
    swapper: Account | None = None
    filler: Account | None = None
    order_type: ServiceType | None = None
    limit: int = Field(50, gt=0)
    cursor: str = ""


class ApiOrdersQuery(OrdersQuery):
    """The query of the Trading API's `/orders`."""

    order_id: Hash | None = None
    order_ids: Annotated[list[Hash], OneOrMore] = Field([], max_length=50)
    sort_key: Literal["createdAt"] = "createdAt"


class ServiceOrdersQuery(OrdersQuery):
    """The query of the order service's `/dutch-auction/orders`."""

    order_hash: Hash | None = None
    order_hashes: Annotated[list[Hash], OneOrMore] = Field([], max_length=50)
    chain_id: int | None = None


class SwapsQuery(_Request):
    """The query of `/swaps`."""

    tx_hashes: Annotated[list[Hash], OneOrMore]
    chain_id: int = 1


class PlanRequest(_Request):
    """The body that creates a plan."""

    routing: Literal["CHAINED"]
    quote: dict[str, Any]
    urgency: Urgency = "URGENT"


class Proof(_Request):
    """The hash or the signature which shows that a plan's step was taken."""

    tx_hash: Hash | None = None
    signature: Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{130}$")] | None = None


class StepUpdate(_Request):
    """A step's index with its proof."""

    step_index: int
    proof: Proof


class PlanUpdate(_Request):
    """The body that advances a plan."""

    steps: list[StepUpdate] = Field(min_length=1)


class PlanQuery(_Request):
    """The query that reads a plan."""

    force_refresh: bool = False


class FeesQuery(_Request):
    """The query of Across's `/suggested-fees`."""

    input_token: Account
    output_token: Account
    origin_chain_id: int
    destination_chain_id: int
    amount: Amount
    recipient: Account | None = None
    message: str = ""
    allow_unmatched_decimals: bool = False
    integrator_id: str = ""


class RoutesQuery(_Request):
    """The query of Across's `/available-routes`."""

    origin_chain_id: int | None = None
    destination_chain_id: int | None = None
    origin_token: Account | None = None
    destination_token: Account | None = None
    integrator_id: str = ""
