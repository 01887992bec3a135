"""Start `swapgate dev`, set OPENAI_API_KEY and MODEL, then run: python with_openai_agents.py "Swap ..." """

import asyncio
import os
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI

HOME = os.environ.get("SWAPGATE_HOME", "~/.swapgate-dev")


async def main(wish: str) -> None:
    set_tracing_disabled(True)  # a trace would hold the wallet's balances and trades
    model = OpenAIChatCompletionsModel(os.environ["MODEL"], AsyncOpenAI())
    command = {"command": "swapgate", "args": ["mcp", "--home", HOME]}
    # The SDK waits 5 s by default, and a swap may take up to the server's 45.
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as swapgate:
        result = await Runner.run(Agent(name="Trader", model=model, mcp_servers=[swapgate]), wish)
    print(result.final_output)


asyncio.run(main(sys.argv[1]))
