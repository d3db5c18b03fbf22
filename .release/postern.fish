postern completion fish | source
