from crystal_mcp.cli import main

main()
