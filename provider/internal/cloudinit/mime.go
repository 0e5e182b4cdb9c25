package cloudinit

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
)

// part is one document of a MIME message.
type part struct {
	mediaType string
	// header stands for the kind of the document, whether or not text starts with it.
	header string
	text   string
}

var headerByMediaType = map[string]string{
	"text/cloud-config":               headerCloudConfig,
	"text/cloud-config-archive":       headerArchive,
	"text/cloud-boothook":             headerBoothook,
	"text/jinja2":                     headerJinja,
	"text/part-handler":               headerPartHandler,
	"text/x-include-url":              headerInclude,
	"text/x-include-once-url":         headerInclude,
	"text/x-shellscript-per-boot":     headerScript,
	"text/x-shellscript-per-instance": headerScript,
	"text/x-shellscript-per-once":     headerScript,
}

var mimeStart = regexp.MustCompile(`(?i)^(content-type|mime-version|from)[: ]`)

// isMIME follows cloud-init, which looks for the version header in the first 4 KiB.
func isMIME(text string) bool {
	return mimeStart.MatchString(text) && strings.Contains(strings.ToLower(text[:min(len(text), 4096)]), "mime-version:")
}

func checkMIME(text string) error {
	parts, err := splitMIME(text)
	if err != nil {
		return err
	}
	if len(parts) == 0 {
		return errors.New("the MIME message has no parts; check that its boundary lines match the Content-Type header")
	}
	for i, p := range parts {
		// Parts of other types may be meant for a handler in the guest.
		if p.header == "" && strings.TrimSpace(p.text) != "" && slices.Contains(sniffedTypes, p.mediaType) && !isWindowsScript(p.text) {
			return fmt.Errorf("MIME part %d: cloud-init would not use it: start it with %q or %q, or give it a Content-Type such as text/cloud-config",
				i+1, headerCloudConfig, "#!/bin/sh")
		}
		if p.header == headerJinja && headerOf(p.text) != headerJinja {
			continue
		}
		if err := checkDocument(p.header, p.text); err != nil {
			return fmt.Errorf("MIME part %d: %w", i+1, err)
		}
	}
	return nil
}

// sniffedTypes are those for which cloud-init goes by the part's first line.
var sniffedTypes = []string{"text/plain", "text/x-not-multipart", "text/x-shellscript"}

// splitMIME returns the documents of a message. The errors of the parsers quote
// the input, so they are not passed on.
func splitMIME(text string) ([]part, error) {
	if strings.HasPrefix(text, "From ") { // Python's email package writes this mbox line.
		_, text, _ = strings.Cut(text, "\n")
	}
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return nil, errors.New("the MIME headers are malformed; a blank line must follow them")
	}
	return readParts(textproto.MIMEHeader(message.Header), message.Body, 0)
}

const maxMIMEDepth = 8

func readParts(header textproto.MIMEHeader, body io.Reader, depth int) ([]part, error) {
	declared := header.Get("Content-Type")
	mediaType, _, _ := strings.Cut(strings.ToLower(declared), ";")
	mediaType = strings.TrimSpace(mediaType)
	if mediaType == "" {
		mediaType = "text/plain"
	}
	if !strings.HasPrefix(mediaType, "multipart/") {
		p, err := readPart(mediaType, header, body)
		return []part{p}, err
	}
	if depth == maxMIMEDepth {
		return nil, fmt.Errorf("the MIME message is nested more than %d levels deep", maxMIMEDepth)
	}
	boundary := boundaryOf(declared)
	if boundary == "" {
		return nil, errors.New("the Content-Type of the MIME message names no boundary")
	}
	// cloud-init forgives a missing closing boundary, which many published examples rely on.
	reader := multipart.NewReader(io.MultiReader(body, strings.NewReader("\n\n--"+boundary+"--\n")), boundary)
	var parts []part
	for {
		next, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			return parts, nil
		} else if err != nil {
			return nil, fmt.Errorf("MIME part %d has malformed headers; a blank line must follow them", len(parts)+1)
		}
		inner, err := readParts(next.Header, next, depth+1)
		if err != nil {
			return nil, fmt.Errorf("MIME part %d: %w", len(parts)+1, err)
		}
		parts = append(parts, inner...)
	}
}

var bareBoundary = regexp.MustCompile(`(?i)boundary=([^\s";]+)`)

// boundaryOf also takes a boundary that lacks the quotes its characters call for, as cloud-init does.
func boundaryOf(contentType string) string {
	if _, params, err := mime.ParseMediaType(contentType); err == nil {
		return params["boundary"]
	}
	if match := bareBoundary.FindStringSubmatch(contentType); match != nil {
		return match[1]
	}
	return ""
}

func readPart(mediaType string, header textproto.MIMEHeader, body io.Reader) (part, error) {
	data, err := io.ReadAll(body)
	if err == nil && strings.EqualFold(header.Get("Content-Transfer-Encoding"), "base64") {
		data, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(data)), ""))
	}
	if err != nil {
		return part{}, errors.New("its content does not match its Content-Transfer-Encoding")
	}
	p := part{mediaType: mediaType, header: headerByMediaType[mediaType], text: string(data)}
	if slices.Contains(sniffedTypes, mediaType) {
		p.header = headerOf(p.text)
		if strings.HasPrefix(p.text, byteOrderMark) {
			return part{}, errors.New("it starts with a byte order mark, behind which cloud-init does not see its header; save it without one")
		}
	}
	return p, nil
}
