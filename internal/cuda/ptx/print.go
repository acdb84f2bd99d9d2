package ptx

import (
	"fmt"
	"strings"
)

var headers = map[Arch]string{
	Pascal: ".version 6.0\n.target sm_61",
	Turing: ".version 6.5\n.target sm_75",
	Ampere: ".version 7.4\n.target sm_80",
	Hopper: ".version 8.4\n.target sm_90a",
}

var registerPrefixes = map[Type]string{Pred: "%p", "b16": "%h", "b32": "%r", "b64": "%rd"}

// String returns the kernel as a PTX module.
func (b *Builder) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n.address_size 64\n.extern .shared .align 1024 .b8 %s[];\n", headers[b.Arch], sharedSymbol)
	parameters := make([]string, len(b.parameters))
	for i, p := range b.parameters {
		if parameters[i] = fmt.Sprintf("\n\t.param .b%d arg%d", 8*p.bytes, i); p.bytes > 8 {
			parameters[i] = fmt.Sprintf("\n\t.param .align %d .b8 arg%d[%d]", p.align, i, p.bytes)
		}
	}
	fmt.Fprintf(&text, ".visible .entry %s(%s)\n.maxntid %d,1,1\n", b.name, strings.Join(parameters, ","), b.threads)
	if b.blocksPerSM > 0 {
		fmt.Fprintf(&text, ".minnctapersm %d\n", b.blocksPerSM)
	}
	text.WriteString("{\n")
	for _, class := range []Type{Pred, "b16", "b32", "b64"} {
		if count := b.registers[class]; count > 0 {
			fmt.Fprintf(&text, "\t.reg .%s %s<%d>;\n", class, registerPrefixes[class], count)
		}
	}
	for _, in := range b.body {
		in.print(&text)
	}
	text.WriteString("\tret;\n}\n")
	return text.String()
}

func (in instruction) print(text *strings.Builder) {
	switch {
	case in.label != "":
		fmt.Fprintf(text, "%s:\n", in.label)
		return
	case in.comment != "":
		fmt.Fprintf(text, "\t// %s\n", in.comment)
		return
	}
	text.WriteByte('\t')
	if in.guard.Valid() {
		if text.WriteByte('@'); in.negated {
			text.WriteByte('!')
		}
		text.WriteString(operandText(in.guard) + " ")
	}
	for i, part := range in.op {
		if word := fmt.Sprint(part); word != "" {
			if i > 0 {
				text.WriteByte('.')
			}
			text.WriteString(word)
		}
	}
	if len(in.operands) > 0 {
		text.WriteString(" " + listText(in.operands))
	}
	text.WriteString(";\n")
}

func listText[T any](operands []T) string {
	words := make([]string, len(operands))
	for i, x := range operands {
		words[i] = operandText(x)
	}
	return strings.Join(words, ", ")
}

func operandText(x any) string {
	switch x := x.(type) {
	case Value:
		return fmt.Sprint(registerPrefixes[x.Type.bits()], x.id)
	case vector:
		return "{" + listText(x) + "}"
	case bracket:
		return "[" + listText(x) + "]"
	case Address:
		if x.offset == 0 {
			return "[" + operandText(x.base) + "]"
		}
		return fmt.Sprintf("[%s+%d]", operandText(x.base), x.offset)
	case elected:
		return "_|" + operandText(Value(x))
	case immediate:
		switch x.of {
		case F32:
			return fmt.Sprintf("0f%08X", x.bits)
		case F64:
			return fmt.Sprintf("0d%016X", x.bits)
		}
		return fmt.Sprint(int64(x.bits))
	}
	return fmt.Sprint(x)
}
