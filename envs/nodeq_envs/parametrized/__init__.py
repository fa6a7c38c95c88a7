"""Single-agent tasks whose action is a discrete choice with continuous parameters."""
