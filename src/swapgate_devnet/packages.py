"""The makers' npm packages, pinned by hash. `npm pack` only downloads: it runs no package's scripts."""

import hashlib
import platform
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from swapgate.core.text import printable
from swapgate_devnet.cache import entry_path, filled
from swapgate_devnet.errors import DevnetError


@dataclass(frozen=True)
class Package:
    """An npm package, pinned by its hash. Only `files` are kept of the tarball, under their base names."""

    spec: str
    sha256: str
    megabytes: float
    files: tuple[str, ...]

    @property
    def folder(self) -> Path:
        name = self.spec.rpartition("/")[2].replace("@", "-")
        return entry_path(name, map(str.encode, (self.sha256, *self.files)))

    def file(self, name: str) -> Path:
        return filled(self.folder, self._download) / name

    def _download(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            command = [node_tool("npm"), "pack", self.spec, "--ignore-scripts", "--loglevel=error"]
            done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
            tarball = next(Path(scratch).glob("*.tgz"), None)
            if done.returncode or tarball is None:
                raise DevnetError(f"`npm pack {self.spec}` failed: {printable(done.stderr, 300)}")
            with tarball.open("rb") as stream:
                found = hashlib.file_digest(stream, "sha256").hexdigest()
            if found != self.sha256:
                raise DevnetError(
                    f"{self.spec} has the SHA-256 {found}, not the pinned {self.sha256}, so it was not used. "
                    "Check which registry npm is set to."
                )
            self._unpack(tarball, folder)

    def _unpack(self, tarball: Path, folder: Path) -> None:
        with tarfile.open(tarball) as archive:
            for member in archive:
                if member.name.removeprefix("package/") in self.files and (
                    data := archive.extractfile(member)
                ):
                    target = folder / PurePosixPath(member.name).name
                    target.write_bytes(data.read())
                    target.chmod(member.mode & 0o755 | 0o644)


def _hardhat(*names: str) -> tuple[str, ...]:
    return tuple(f"artifacts/contracts/{name}.sol/{PurePosixPath(name).name}.json" for name in names)


V2_CORE = Package(
    "@uniswap/v2-core@1.0.1",
    "f01288aaf73a89d2ff541b7276cec215ce2c480cafbed33b0da9c89853f976a2",
    0.3,
    ("build/UniswapV2Factory.json",),
)
V2_PERIPHERY = Package(
    "@uniswap/v2-periphery@1.1.0-beta.0",
    "c3f1cda4ee1e00e877eb15ab508e574dfd6ae5e742be97fef41105d84a198784",
    0.7,
    ("build/WETH9.json", "build/UniswapV2Router02.json"),
)
V3_CORE = Package(
    "@uniswap/v3-core@1.0.1",
    "141b001e2a376fff867cb24e0713b2834095cb1250c13aae263d9a646446d329",
    0.1,
    _hardhat("UniswapV3Factory"),
)
V3_PERIPHERY = Package(
    "@uniswap/v3-periphery@1.4.4",
    "7177174c4b8c66bd1d61e7c4127ee15e95f851edfb1a65ee8225b6ab4f818bd7",
    0.1,
    _hardhat("NonfungiblePositionManager", "SwapRouter", "lens/QuoterV2", "lens/TickLens"),
)
V4_PERIPHERY = Package(
    "@uniswap/v4-periphery@1.0.3",
    "a044868e7476395e3687f78fceaf5b1a18cce98862891c2715d3e95887838994",
    33.4,
    (
        "foundry-out/PoolManager.sol/PoolManager.default.json",
        *(f"foundry-out/{name}.sol/{name}.json" for name in ("PositionManager", "StateView", "V4Quoter")),
    ),
)
UNIVERSAL_ROUTER = Package(
    "@uniswap/universal-router@2.0.0",
    "9b68a657b304708c4834878995e8d984b6889acfef4773e82038ab9ad094de14",
    50.3,
    ("out/UniversalRouter.sol/UniversalRouter.json",),
)
REACTOR_NAMES = {
    "dutch": "ExclusiveDutchOrderReactor",
    "dutch_v2": "V2DutchOrderReactor",
    "dutch_v3": "V3DutchOrderReactor",
    "priority": "PriorityOrderReactor",
}
UNISWAPX = Package(
    "@uniswap/uniswapx-sdk@3.1.0",
    "d336b47157e1339e62ff7b3a6f4843c0079aa6b8588d55cf5083fd3ec0161f73",
    0.6,
    tuple(
        f"dist/cjs/src/contracts/factories/{name}__factory.js"
        for name in ("Permit2", "OrderQuoter", *REACTOR_NAMES.values())
    ),
)
ACROSS = Package(
    "@across-protocol/contracts@5.0.27",
    "4e68a9c25c84e5ca53e9dac9e6b589f89b29dcb08258f73ad226663d3b990b32",
    1.3,
    tuple(
        f"dist/evm/artifacts/{name}.sol/{name}.json"
        for name in ("Multicall3", "Ethereum_SpokePool", "ERC1967Proxy")
    ),
)
ACROSS_SETTLER = Package(  # later versions have no origin settler
    "@across-protocol/contracts@4.1.12",
    "a998f2f738077769ea1514fa1f7e76f7bf4751dfb0be48b93cfdd79cc7a46526",
    18.9,
    _hardhat("erc7683/AcrossOriginSettler"),
)
SOLC = Package(
    "solc@0.8.26", "bf0ff5f7e8af867fe6765192dcbc06d30dbd864ce1e2f151634b8b3ed51ca531", 3.2, ("soljson.js",)
)

_ANVIL_HASHES = {
    "linux-amd64": "5727dd8f08f3bf6dde4ec1d9832e87c43f9315ef824bff1ab18486bf51bc7af3",
    "linux-arm64": "51c5290104d51295acb4733dbe32f104d600f2e170c4f00f173e8808a37168c4",
    "darwin-amd64": "bcf4d347bfb63b09de0e96897155c9631a299abbb5d391429646e9d1f8495f52",
    "darwin-arm64": "c637a832c474ecf0ca12179b4f852ef7561880a4b9f6ca59ad1f4929186204e6",
}


def anvil() -> Package:
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    target = f"{platform.system()}-{machine}".lower()
    if target not in _ANVIL_HASHES:
        raise DevnetError(f"The devnet runs on {', '.join(_ANVIL_HASHES)}, and this is {target}.")
    return Package(f"@foundry-rs/anvil-{target}@1.7.1", _ANVIL_HASHES[target], 18.9, ("bin/anvil",))


def all_packages() -> tuple[Package, ...]:
    contracts = (UNIVERSAL_ROUTER, V4_PERIPHERY, V3_CORE, V3_PERIPHERY, V2_CORE, V2_PERIPHERY, UNISWAPX)
    return (anvil(), *contracts, ACROSS, ACROSS_SETTLER, SOLC)


def node_tool(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise DevnetError(
        f"The devnet needs `{name}` once, to fetch and build its contracts, and it is not on PATH. "
        "Install Node.js, which includes npm: https://nodejs.org/en/download"
    )


def download(packages: Sequence[Package]) -> None:
    """Fetch those that the cache lacks, with a progress bar on standard error."""
    missing = [package for package in packages if not package.folder.is_dir()]
    if not missing:
        return
    from rich.console import Console
    from rich.progress import Progress

    node_tool("npm")
    size = sum(package.megabytes for package in missing)
    with Progress(console=Console(stderr=True)) as progress, ThreadPoolExecutor(4) as threads:
        task = progress.add_task(f"Downloading anvil and contracts ({size:.0f} MB, once)", total=size)
        jobs = {threads.submit(package.file, ""): package for package in missing}
        try:
            for job in as_completed(jobs):
                job.result()
                progress.advance(task, jobs[job].megabytes)
        finally:
            threads.shutdown(cancel_futures=True)
