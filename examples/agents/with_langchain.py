"""Start `swapgate dev`, set OPENAI_API_KEY and MODEL, then run: python with_langchain.py "Swap ..." """

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langchain_openai import ChatOpenAI

HOME = os.environ.get("SWAPGATE_HOME", "~/.swapgate-dev")


async def main(wish: str) -> None:
    servers = MultiServerMCPClient(
        {"swapgate": {"transport": "stdio", "command": "swapgate", "args": ["mcp", "--home", HOME]}}
    )
    # Without a session, the adapter would start a new server for each call.
    async with servers.session("swapgate") as session:
        agent = create_agent(ChatOpenAI(model=os.environ["MODEL"]), await load_mcp_tools(session))
        result = await agent.ainvoke({"messages": [{"role": "user", "content": wish}]})
    print(result["messages"][-1].content)


asyncio.run(main(sys.argv[1]))
