"""The text on which GPTQ, AWQ and llama.cpp's importance matrix are calibrated."""
