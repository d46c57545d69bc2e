"""What `netselectd doctor` looks at. Nothing here changes the host."""
