package pb

import (
	"math"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
)

// Marshal encodes one of this package's messages. Fields that are zero are left out.
func Marshal[Message any](message *Message) []byte {
	return appendMessage(nil, reflect.ValueOf(message).Elem())
}

func appendMessage(data []byte, message reflect.Value) []byte {
	for i := range message.NumField() {
		if field := message.Field(i); !field.IsZero() {
			data = appendField(data, numberOf(message.Type().Field(i)), field)
		}
	}
	return data
}

func appendField(data []byte, number protowire.Number, field reflect.Value) []byte {
	tag := func(wire protowire.Type) []byte { return protowire.AppendTag(data, number, wire) }
	switch field = reflect.Indirect(field); field.Kind() {
	case reflect.Int64:
		return protowire.AppendVarint(tag(protowire.VarintType), uint64(field.Int()))
	case reflect.Float32:
		return protowire.AppendFixed32(tag(protowire.Fixed32Type), math.Float32bits(float32(field.Float())))
	case reflect.Float64:
		return protowire.AppendFixed64(tag(protowire.Fixed64Type), math.Float64bits(field.Float()))
	case reflect.String:
		return protowire.AppendString(tag(protowire.BytesType), field.String())
	case reflect.Struct:
		return protowire.AppendBytes(tag(protowire.BytesType), appendMessage(nil, field))
	}
	if bytes, ok := reflect.TypeAssert[[]byte](field); ok {
		return protowire.AppendBytes(tag(protowire.BytesType), bytes)
	}
	for i := range field.Len() {
		data = appendField(data, number, field.Index(i))
	}
	return data
}
