package textfmt

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// BOM is the byte order mark that some editors put at the start of UTF-8.
const BOM = "\ufeff"

// CutBOM returns text without a leading BOM, and whether it had one.
func CutBOM[T string | []byte](text T) (rest T, found bool) {
	if len(text) >= len(BOM) && string(text[:len(BOM)]) == BOM {
		return text[len(BOM):], true
	}
	return text, false
}

// Decode returns UTF-8 with no BOM, and with lines that end in LF. It may be data itself.
func Decode(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	}
	if order != nil {
		var units []uint16
		for ; len(data) >= 2; data = data[2:] {
			units = append(units, order.Uint16(data))
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data, _ = CutBOM(data)
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}
