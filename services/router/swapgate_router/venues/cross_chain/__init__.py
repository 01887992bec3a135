"""Cross-chain swaps: ERC-7683 orders, Across deposits, and the Trading API's bridges and plans."""
