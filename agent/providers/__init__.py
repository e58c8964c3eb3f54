"""One pure encoder and decoder per protocol, the SDK transport and the model catalogue."""
