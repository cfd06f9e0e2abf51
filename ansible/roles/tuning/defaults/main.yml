# With false, interrupts stay as they are, and so does irqbalance.
tuning_spread_interrupts: true
