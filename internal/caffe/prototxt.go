package caffe

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const maxNesting = 32

// field is one entry of a message in protobuf's text format. The files in use come from
// many forks of Caffe and may hold users' own layers, so they are read without a schema.
type field struct {
	name, value string
	line        int
	isMessage   bool
	fields      []field
}

var (
	spacePattern = regexp.MustCompile(`^(?:\s+|#[^\r\n]*)*`)
	tokenPattern = regexp.MustCompile(`^(?:[\w.+-]+|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}<>\[\]:,;])`)
	namePattern  = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

type parser struct {
	rest, token string // the token is empty at the end, and at something that is no token
	line        int
}

func parseText(text string) ([]field, error) {
	p := parser{rest: strings.TrimPrefix(text, "\ufeff"), line: 1}
	p.advance()
	fields, err := p.message("", 0)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", p.line, err)
	}
	return fields, nil
}

func (p *parser) advance() {
	space := spacePattern.FindString(p.rest)
	p.line, p.rest = p.line+strings.Count(space, "\n"), p.rest[len(space):]
	p.token = tokenPattern.FindString(p.rest)
	p.rest = p.rest[len(p.token):]
}

func (p *parser) accept(token string) bool {
	if p.token != token || token == "" && p.rest != "" {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expected(what string) error {
	switch {
	case p.token != "":
		return fmt.Errorf("expected %s, but found %.40q", what, p.token)
	case p.rest != "":
		return fmt.Errorf("expected %s, but found %.20q", what, p.rest)
	}
	return fmt.Errorf("expected %s, but the file ends; it may be cut off", what)
}

func (p *parser) message(closer string, depth int) ([]field, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("messages are nested more than %d deep", maxNesting)
	}
	var fields []field
	for !p.accept(closer) {
		name := p.token
		if !namePattern.MatchString(name) {
			return nil, p.expected("the name of a field")
		}
		p.advance()
		if !p.accept(":") && p.token != "{" && p.token != "<" {
			return nil, p.expected(fmt.Sprintf("a colon or a brace after %.40q", name))
		}
		values, err := p.values(name, depth)
		if err != nil {
			return nil, err
		}
		if fields = append(fields, values...); !p.accept(",") {
			p.accept(";")
		}
	}
	return fields, nil
}

// values reads one value, or a list in brackets.
func (p *parser) values(name string, depth int) (values []field, err error) {
	isList := p.accept("[")
	for isList && !p.accept("]") || !isList && len(values) == 0 {
		if len(values) > 0 && !p.accept(",") {
			return nil, p.expected("a comma or a closing bracket")
		}
		f := field{name: name, line: p.line}
		if err := p.value(&f, depth); err != nil {
			return nil, err
		}
		values = append(values, f)
	}
	return values, nil
}

func (p *parser) value(f *field, depth int) (err error) {
	switch {
	case p.accept("{"):
		f.isMessage = true
		f.fields, err = p.message("}", depth+1)
	case p.accept("<"):
		f.isMessage = true
		f.fields, err = p.message(">", depth+1)
	case isQuoted(p.token):
		f.value, err = p.text()
	case p.token == "" || strings.ContainsAny(p.token, "}>[]:,;"):
		err = p.expected("a value")
	default:
		f.value = p.token
		p.advance()
	}
	return err
}

func isQuoted(token string) bool {
	return strings.HasPrefix(token, `"`) || strings.HasPrefix(token, `'`)
}

// text joins adjacent quoted strings. Both kinds of quote may be escaped in either.
func (p *parser) text() (string, error) {
	var text []byte
	for ; isQuoted(p.token); p.advance() {
		for rest := p.token[1 : len(p.token)-1]; rest != ""; {
			if strings.HasPrefix(rest, `\"`) || strings.HasPrefix(rest, `\'`) {
				text, rest = append(text, rest[1]), rest[2:]
				continue
			}
			char, multibyte, tail, err := strconv.UnquoteChar(rest, 0)
			if err != nil {
				return "", errors.New("a string has a bad escape")
			}
			if rest = tail; multibyte {
				text = append(text, string(char)...)
			} else {
				text = append(text, byte(char))
			}
		}
	}
	return string(text), nil
}
