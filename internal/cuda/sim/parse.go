package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// register is a position in a warp's register file. Immediates have one too.
type register int

const none register = -1

type program struct {
	name      string
	target    int
	threads   int
	params    []int // their sizes
	registers int
	constants map[uint64]register
	code      []instruction
}

type instruction struct {
	line    int
	text    string
	comment string // the last one before it

	guard      register
	negated    bool
	collective bool // all lanes that have not ended run it together

	ready  func(w *warp, active mask) bool // nil if it never blocks
	run    func(w *warp, active mask)      // nil for a branch or a return
	target *int                            // of a branch
}

func (in *instruction) String() string {
	if in.comment != "" {
		return fmt.Sprintf("line %d (%s) %q", in.line, in.comment, in.text)
	}
	return fmt.Sprintf("line %d %q", in.line, in.text)
}

// statement is an instruction being decoded.
type statement struct {
	*instruction
	*parser
	words    []string // the name, then its modifiers
	types    []scalar // those among the words
	operands []string
}

// decoders holds, by an instruction's first word, the function that fills it in.
var decoders = map[string]func(*statement){
	"bra":  func(s *statement) { s.target = s.label(s.operands[0]) },
	"ret":  func(*statement) {},
	"trap": func(s *statement) { s.run = func(*warp, mask) { fail("trap") } },

	"mov": decodeMove, "selp": decodeSelect, "setp": decodeCompare, "cvt": decodeConvert, "cvta": decodeMove,
	"ld": decodeLoad, "st": decodeStore, "atom": decodeAtomic, "prefetch": decodePrefetch, "cp": decodeCopy,
	"bar": decodeBarrier, "mbarrier": decodeMbarrier, "fence": decodeFence, "griddepcontrol": decodeDependency,
	"shfl": decodeShuffle, "vote": decodeBallot, "elect": decodeElect,
	"ldmatrix": decodeLoadMatrices, "mma": decodeWarpProduct, "wgmma": decodeWarpgroup,
}

type parser struct {
	*program
	names  map[string]register
	labels map[string]*int
}

var (
	headerPattern = regexp.MustCompile(`(?s)\.target sm_(\d+).*\.entry (\S+)\((.*)\)\s*\.maxntid (\d+)`)
	paramPattern  = regexp.MustCompile(`\.b(\d+) arg\d+(?:\[(\d+)\])?`)
)

func parse(text string) *program {
	header, body, _ := strings.Cut(text, "\n{\n")
	fields := headerPattern.FindStringSubmatch(header)
	if fields == nil {
		fail("the image is not PTX")
	}
	p := parser{
		&program{name: fields[2], target: number(fields[1]), threads: number(fields[4]), constants: map[uint64]register{}},
		map[string]register{}, map[string]*int{},
	}
	for _, param := range paramPattern.FindAllStringSubmatch(fields[3], -1) {
		if param[2] != "" {
			p.params = append(p.params, number(param[2]))
		} else {
			p.params = append(p.params, number(param[1])/8)
		}
	}
	p.code = make([]instruction, 0, strings.Count(body, ";"))
	in := instruction{line: strings.Count(header, "\n") + 2, guard: none}
	for line := range strings.Lines(body) {
		in.line++
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "// "):
			in.comment = line[3:]
		case strings.HasSuffix(line, ":"):
			*p.label(line[:len(line)-1]) = len(p.code)
		case strings.HasSuffix(line, ";") && line[0] != '.':
			in.text = line[:len(line)-1]
			p.code = append(p.code, in)
			if err := catch(func() { p.decode(&p.code[len(p.code)-1]) }); err != nil {
				fail("%v: %v", in.String(), err)
			}
		}
	}
	return p.program
}

func (p *parser) decode(in *instruction) {
	name, rest, _ := strings.Cut(in.text, " ")
	if name[0] == '@' {
		in.guard, in.negated = p.register(strings.TrimLeft(name, "@!")), name[1] == '!'
		name, rest, _ = strings.Cut(rest, " ")
	}
	s := &statement{instruction: in, parser: p, words: strings.Split(name, "."), operands: split(rest)}
	for _, word := range s.words[1:] {
		if t, ok := scalars[word]; ok {
			s.types = append(s.types, t)
		}
	}
	if decode, ok := decoders[s.words[0]]; ok {
		decode(s)
	} else {
		decodeArithmetic(s)
	}
}

func (s *statement) has(modifier string) bool { return slices.Contains(s.words[1:], modifier) }

func unknown() { fail("the simulator does not know this instruction") }

// split cuts a list at the commas outside brackets.
func split(list string) (items []string) {
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case c == ',' && depth == 0:
			items, start = append(items, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return append(items, strings.TrimSpace(list[start:]))
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		fail("%q is not a number", text)
	}
	return n
}

func (p *parser) label(name string) *int {
	if p.labels[name] == nil {
		p.labels[name] = new(int)
	}
	return p.labels[name]
}

func (p *parser) constant(value uint64) register { return allocate(p.program, p.constants, value) }

func allocate[K comparable](p *program, table map[K]register, key K) register {
	r, ok := table[key]
	if !ok {
		r = register(p.registers)
		p.registers++
		table[key] = r
	}
	return r
}

// register decodes a register or an immediate. The address of a parameter is its number.
func (p *parser) register(text string) register {
	switch {
	case text[0] == '%':
		return allocate(p.program, p.names, text)
	case text == "smem":
		return p.constant(sharedBase)
	case strings.HasPrefix(text, "arg"):
		return p.constant(uint64(number(text[3:])))
	case strings.HasPrefix(text, "0f"), strings.HasPrefix(text, "0d"):
		bits, _ := strconv.ParseUint(text[2:], 16, 64)
		return p.constant(bits)
	}
	return p.constant(uint64(number(text)))
}

// vector decodes a list of registers in braces, or a single one.
func (p *parser) vector(text string) (registers []register) {
	for _, item := range split(strings.Trim(text, "{}")) {
		registers = append(registers, p.register(item))
	}
	return registers
}

// widthOf is the mask of the bits that a register, or each of a vector, has.
func widthOf(text string) uint64 {
	switch text = strings.TrimPrefix(text, "{"); {
	case strings.HasPrefix(text, "%rd"):
		return 1<<64 - 1
	case strings.HasPrefix(text, "%h"):
		return 1<<16 - 1
	case strings.HasPrefix(text, "%p"):
		return 1
	}
	return 1<<32 - 1
}

type address struct {
	base          register
	offset, width uint64
}

func (p *parser) address(text string) address {
	base, offset, displaced := strings.Cut(strings.Trim(text, "[]"), "+")
	a := address{base: p.register(base), width: widthOf(base)}
	if displaced {
		a.offset = uint64(number(offset))
	}
	return a
}

func (a address) in(w *warp, lane int) uint64 {
	return (w.known(a.base, only(lane, true))[lane] + a.offset) & a.width
}
