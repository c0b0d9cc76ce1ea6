from nats_balance.cli import main

main()
