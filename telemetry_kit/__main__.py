from telemetry_kit.cli import main

main()
