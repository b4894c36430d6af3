"""What the tests stand on: a throwaway machine, loopback servers, and replicas of what cannot be downloaded."""
