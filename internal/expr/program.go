package expr

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/octane/octane/internal/tensor"
)

// MaxNodes limits the size of a stored expression.
const MaxNodes = 4096

// Instr is a node of a flattened expression. Args are the positions of earlier instructions.
type Instr struct {
	Op   Prim
	Type tensor.DType
	Args [3]int
	Bits tensor.Bits
}

// Program is an expression in the order of evaluation. Its last instruction is the result.
type Program []Instr

// Flatten orders e's nodes and merges those that compute the same thing.
func (e *Expr) Flatten() Program {
	o := e.order()
	program, merged := make(Program, 0, len(o.nodes)), make([]int, len(o.nodes))
	for n, node := range o.nodes {
		instr := Instr{Op: node.Op, Type: node.Type, Bits: node.Bits}
		for i, arg := range node.Args {
			instr.Args[i] = merged[o.position(arg)]
		}
		if merged[n] = program.find(instr); merged[n] < 0 {
			merged[n], program = len(program), append(program, instr)
		}
	}
	return program
}

// find searches only from the instruction's last operand on, since it cannot come before that.
func (p Program) find(instr Instr) int {
	for at := max(instr.Args[0], instr.Args[1], instr.Args[2]); at < len(p); at++ {
		if p[at] == instr {
			return at
		}
	}
	return -1
}

// Equal reports whether e and other are the same formula.
func (e *Expr) Equal(other *Expr) bool { return e.String() == other.String() }

// String writes the flattened form, in which %N is the N-th instruction. Equal
// expressions give equal text, which UnmarshalText reads back:
//
//	float32 arg 0; float32 const 0x0; float32 max %0 %1
func (e *Expr) String() string {
	text := make([]byte, 0, 256)
	for i, instr := range e.Flatten() {
		if i > 0 {
			text = append(text, "; "...)
		}
		text = append(append(append(text, instr.Type.String()...), ' '), instr.Op.String()...)
		switch instr.Op {
		case OpArg:
			text = strconv.AppendUint(append(text, ' '), uint64(instr.Bits), 10)
		case OpConst:
			text = strconv.AppendUint(append(text, " 0x"...), uint64(instr.Bits), 16)
		}
		for _, arg := range instr.Args[:instr.Op.Arity()] {
			text = strconv.AppendInt(append(text, " %"...), int64(arg), 10)
		}
	}
	return string(text)
}

// MarshalText returns what String does.
func (e *Expr) MarshalText() ([]byte, error) { return []byte(e.String()), nil }

// UnmarshalText reads and checks what String wrote.
func (e *Expr) UnmarshalText(text []byte) error {
	var nodes []*Expr
	for line := range strings.SplitSeq(string(text), ";") {
		if len(nodes) == MaxNodes {
			return fmt.Errorf("an expression has more than %d steps", MaxNodes)
		}
		node, err := parseInstr(strings.Fields(line), nodes)
		if err != nil {
			return fmt.Errorf("expression step %q: %w", line, err)
		}
		nodes = append(nodes, node)
	}
	*e = *nodes[len(nodes)-1]
	return e.Check()
}

func parseInstr(words []string, earlier []*Expr) (*Expr, error) {
	if len(words) < 3 {
		return nil, errors.New("too short")
	}
	node := &Expr{Op: OpArg}
	if err := node.Type.UnmarshalText([]byte(words[0])); err != nil {
		return nil, err
	}
	for node.Op.String() != words[1] {
		if node.Op++; !node.Op.valid() {
			return nil, errors.New("unknown primitive")
		}
	}
	if node.Op.Arity() == 0 {
		width := 16
		if node.Op == OpConst {
			width = 8 * node.Type.Size()
		}
		bits, err := strconv.ParseUint(words[2], 0, width)
		node.Bits = tensor.Bits(bits)
		return node, err
	}
	for _, word := range words[2:] {
		at, err := strconv.Atoi(strings.TrimPrefix(word, "%"))
		if err != nil || at < 0 || at >= len(earlier) {
			return nil, fmt.Errorf("%s is not an earlier step", word)
		}
		node.Args = append(node.Args, earlier[at])
	}
	return node, nil
}
