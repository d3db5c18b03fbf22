eval "$(postern completion bash)"
