//go:build !amd64

package jsonscan

func classify(text *[blockSize]byte, b *block) { classifyPortably(text, b) }
