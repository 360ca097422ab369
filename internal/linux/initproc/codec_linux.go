package initproc

import (
	"encoding/binary"
	"reflect"
	"unsafe"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A message goes from a binary to itself, so its fields need no names on the wire. JSON would
// alter arguments that are not UTF-8, and gob adds a tenth to the time of a run.

var programType = reflect.TypeFor[seccomp.Program]()

// bytesOf returns the memory of a filter, which has most of a plan's numbers.
func bytesOf(program reflect.Value) []byte {
	return unsafe.Slice((*byte)(program.UnsafePointer()), program.Len()*int(programType.Elem().Size()))
}

func encode(out []byte, v reflect.Value) []byte {
	number := binary.AppendUvarint
	switch kind := v.Kind(); {
	case v.Type() == programType:
		return append(number(out, uint64(v.Len())), bytesOf(v)...)
	case kind == reflect.Struct:
		for i := range v.NumField() {
			out = encode(out, v.Field(i))
		}
		return out
	case kind == reflect.Slice || kind == reflect.Array:
		out = number(out, uint64(v.Len()))
		for i := range v.Len() {
			out = encode(out, v.Index(i))
		}
		return out
	case kind == reflect.String:
		return append(number(out, uint64(v.Len())), v.String()...)
	case kind == reflect.Bool:
		if v.Bool() {
			return number(out, 1)
		}
		return number(out, 0)
	case v.CanInt():
		return number(out, uint64(v.Int()))
	}
	return number(out, v.Uint())
}

// decode fills v and returns the rest of the input.
func decode(in string, v reflect.Value) string {
	if v.Kind() == reflect.Struct {
		for i := range v.NumField() {
			in = decode(in, v.Field(i))
		}
		return in
	}
	n, size := binary.Uvarint([]byte(in[:min(len(in), binary.MaxVarintLen64)]))
	in = in[size:]
	switch kind := v.Kind(); {
	case v.Type() == programType && n > 0:
		v.Set(reflect.ValueOf(make(seccomp.Program, n)))
		in = in[copy(bytesOf(v), in):]
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice && n > 0 {
			v.Set(reflect.MakeSlice(v.Type(), int(n), int(n)))
		}
		for i := range int(n) {
			in = decode(in, v.Index(i))
		}
	case kind == reflect.String:
		v.SetString(in[:n])
		in = in[n:]
	case kind == reflect.Bool:
		v.SetBool(n != 0)
	case v.CanInt():
		v.SetInt(int64(n))
	default:
		v.SetUint(n)
	}
	return in
}
