"""The `dfpn` command. Heavy imports wait inside the commands, so that help is instant."""
