package pb

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"sync"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/octane/octane/internal/tensor"
)

// Limits on a file, far above real use. A subgraph lies three messages below its parent.
const (
	MaxDepth  = 100
	MaxFields = 1 << 24
)

const alignment = 8

// Unmarshal decodes a message. It takes over data: the elements of tensors stay
// there, moved by a few bytes over what was already read so that they are aligned.
func Unmarshal[Message any](data []byte) (*Message, error) {
	message := new(Message)
	d := decoder{data: data}
	return message, d.message(reflect.ValueOf(message).Elem(), data, 0)
}

type decoder struct {
	data   []byte
	kept   int // nothing from here up to the field being read is needed any more
	fields int
}

var fieldTables sync.Map

// fieldsOf maps a message's field numbers to the positions of its Go fields.
func fieldsOf(t reflect.Type) map[protowire.Number]int {
	if table, ok := fieldTables.Load(t); ok {
		return table.(map[protowire.Number]int)
	}
	table := map[protowire.Number]int{}
	for i := range t.NumField() {
		table[numberOf(t.Field(i))] = i
	}
	fieldTables.Store(t, table)
	return table
}

func numberOf(field reflect.StructField) protowire.Number {
	number, _ := strconv.Atoi(field.Tag.Get("pb")) // the tags are ours
	return protowire.Number(number)
}

func (d *decoder) message(message reflect.Value, data []byte, depth int) error {
	if depth > MaxDepth {
		return fmt.Errorf("messages are nested more than %d deep", MaxDepth)
	}
	fields := fieldsOf(message.Type())
	for len(data) > 0 {
		if d.fields++; d.fields > MaxFields {
			return fmt.Errorf("there are more than %d fields", MaxFields)
		}
		number, wire, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			return protowire.ParseError(tagSize)
		}
		if wire == protowire.StartGroupType {
			return errors.New("a field is a group, which ONNX does not have")
		}
		size := protowire.ConsumeFieldValue(number, wire, data[tagSize:])
		if size < 0 {
			return protowire.ParseError(size)
		}
		value := data[tagSize : tagSize+size]
		data = data[tagSize+size:]
		if i, ok := fields[number]; ok {
			if err := d.field(message.Field(i), wire, value, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) field(field reflect.Value, wire protowire.Type, value []byte, depth int) error {
	if field.Kind() == reflect.Pointer {
		if field.IsNil() {
			field.Set(reflect.New(field.Type().Elem()))
		}
		field = field.Elem()
	}
	if wire == protowire.BytesType {
		value, _ = protowire.ConsumeBytes(value)
	}
	switch kind := field.Kind(); {
	case kind == reflect.Int64 && wire == protowire.VarintType:
		v, _ := protowire.ConsumeVarint(value)
		field.SetInt(int64(v))
	case kind == reflect.Float32 && wire == protowire.Fixed32Type:
		bits, _ := protowire.ConsumeFixed32(value)
		field.SetFloat(float64(math.Float32frombits(bits)))
	case kind == reflect.String && wire == protowire.BytesType:
		field.SetString(string(value))
	case kind == reflect.Struct && wire == protowire.BytesType:
		return d.message(field, value, depth+1)
	case kind == reflect.Slice:
		return d.repeated(field, wire, value, depth)
	default:
		return errWireType
	}
	return nil
}

var errWireType = errors.New("a field has the wrong encoding")

// repeated appends one element or a packed run of them.
func (d *decoder) repeated(field reflect.Value, wire protowire.Type, value []byte, depth int) error {
	packed := wire == protowire.BytesType
	switch list := field.Addr().Interface().(type) {
	case *[]int64:
		if packed || wire == protowire.VarintType {
			return appendVarints(list, value)
		}
	case *[]float32:
		if packed || wire == protowire.Fixed32Type {
			return appendFixed(d, list, value)
		}
	case *[]float64:
		if packed || wire == protowire.Fixed64Type {
			return appendFixed(d, list, value)
		}
	case *[]byte:
		if packed {
			*list = d.keep(value)
			return nil
		}
	case *[]string:
		if packed {
			*list = append(*list, string(value))
			return nil
		}
	default:
		if packed {
			element := reflect.New(field.Type().Elem().Elem())
			field.Set(reflect.Append(field, element))
			return d.message(element.Elem(), value, depth+1)
		}
	}
	return errWireType
}

func appendVarints(list *[]int64, value []byte) error {
	for len(value) > 0 {
		v, size := protowire.ConsumeVarint(value)
		if size < 0 {
			return protowire.ParseError(size)
		}
		*list, value = append(*list, int64(v)), value[size:]
	}
	return nil
}

func appendFixed[T float32 | float64](d *decoder, list *[]T, value []byte) error {
	if len(value)%int(unsafe.Sizeof(T(0))) != 0 {
		return errWireType
	}
	if values := tensor.Reinterpret[T](d.keep(value)); len(*list) == 0 {
		*list = values
	} else {
		*list = append(*list, values...)
	}
	return nil
}

// keep returns the bytes of a value at an aligned address, in place where there is room.
func (d *decoder) keep(value []byte) []byte {
	start := cap(d.data) - cap(value)
	start -= int(uintptr(unsafe.Pointer(unsafe.SliceData(value))) % alignment)
	var home []byte
	if start >= d.kept {
		d.kept = start + len(value)
		home = d.data[start:d.kept:d.kept]
	} else {
		home = tensor.New(tensor.Uint8, tensor.Shape{len(value)}).Bytes()
	}
	copy(home, value)
	return home
}
