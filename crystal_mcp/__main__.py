from crystal_mcp.interfaces.cli import main

main()
