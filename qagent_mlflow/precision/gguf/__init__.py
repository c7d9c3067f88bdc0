"""GGUF files: their names, their metadata, and the llama.cpp programs that make them."""
