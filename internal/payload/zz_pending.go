package payload

func readText(in *window, out *assembler)   { in.drop(contentError("text proto is not read yet")) }
func readBinary(in *window, out *assembler) { in.drop(contentError("binary proto is not read yet")) }
func outlineText(p place) *node             { return &node{place: p} }
