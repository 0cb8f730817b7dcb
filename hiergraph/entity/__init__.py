"""Entity embeddings: code vectors learned by a network that predicts the target."""
