"""What all devices share: arrays, plans, the kernel cache, and the reference device."""
