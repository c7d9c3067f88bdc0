"""Makes GPTQ, AWQ and RTN checkpoints in child processes, and checks what was made."""
