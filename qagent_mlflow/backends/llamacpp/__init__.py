"""The `llamacpp` back end, which serves GGUF files with llama.cpp's `llama-server`."""
