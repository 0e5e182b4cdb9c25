// Package xmlrpc reads calls and writes responses as OpenNebula's XML-RPC library does.
package xmlrpc

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

// otherType stands for a parameter of a type that no simulated method takes.
type otherType string

// DecodeCall reads a call. Its error says why the body is not one, in the words of the server's library.
func DecodeCall(body []byte) (method string, params []any, err error) {
	var doc struct {
		XMLName xml.Name `xml:"methodCall"`
		Method  string   `xml:"methodName"`
		Values  []struct {
			Text  string `xml:",chardata"`
			Typed *struct {
				XMLName xml.Name
				Text    string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"params>param>value"`
	}
	if err := xml.NewDecoder(bytes.NewReader(body)).Decode(&doc); err != nil {
		return "", nil, fmt.Errorf("Call is not valid XML.  %w", err) //nolint:staticcheck // The server's words.
	}
	for _, value := range doc.Values {
		var param any = value.Text
		if value.Typed != nil {
			param, err = decodeValue(value.Typed.XMLName.Local, value.Typed.Text)
			if err != nil {
				return "", nil, err
			}
		}
		params = append(params, param)
	}
	return doc.Method, params, nil
}

func decodeValue(kind, text string) (any, error) {
	switch kind {
	case "string":
		return text, nil
	case "int", "i4":
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("<%s> value '%s' is not a 32-bit integer", kind, text)
		}
		return int(n), nil
	case "boolean":
		if text != "0" && text != "1" {
			return nil, fmt.Errorf("<boolean> XML element content must be either '0' or '1' according to XML-RPC.  This one has '%s'", text)
		}
		return text == "1", nil
	}
	return otherType(kind), nil
}

// BeyondBMP returns the library's complaint about a string that it cannot carry, or nothing.
func BeyondBMP(value any) string {
	text, _ := value.(string)
	if !strings.ContainsFunc(text, func(r rune) bool { return r > 0xFFFF }) {
		return ""
	}
	return fmt.Sprintf("%d-byte supposed UTF-8 string is not valid UTF-8.  UTF-8 string contains a character "+
		"not in the Basic Multilingual Plane (first byte 0xfffffff0)", len(text))
}

const head = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\r\n<methodResponse>\r\n"

// EncodeFault writes a response that is an XML-RPC fault.
func EncodeFault(code int, message string) string {
	return head + "<fault>\r\n<value><struct>\r\n<member><name>faultCode</name>\r\n" + EncodeValue(code) +
		"</member>\r\n<member><name>faultString</name>\r\n" + EncodeValue(message) +
		"</member>\r\n</struct></value>\r\n</fault>\r\n</methodResponse>\r\n"
}

// EncodeArray writes a response that is an array of the values.
func EncodeArray(values ...any) string {
	var b strings.Builder
	b.WriteString(head + "<params>\r\n<param><value><array><data>\r\n")
	for _, value := range values {
		b.WriteString(EncodeValue(value) + "\r\n")
	}
	b.WriteString("</data></array></value></param>\r\n</params>\r\n</methodResponse>\r\n")
	return b.String()
}

func EncodeValue(value any) string {
	switch value := value.(type) {
	case bool:
		if value {
			return "<value><boolean>1</boolean></value>"
		}
		return "<value><boolean>0</boolean></value>"
	case int:
		return fmt.Sprintf("<value><i4>%d</i4></value>", value)
	case int64:
		return fmt.Sprintf("<value><i8>%d</i8></value>", value)
	}
	return "<value><string>" + xmldoc.EscapeText(fmt.Sprint(value)) + "</string></value>"
}
