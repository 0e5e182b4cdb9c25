package cloudinit

import (
	"bytes"
	"encoding/binary"
	"strings"
)

const sector = 2048

// readISO returns the label of an ISO 9660 image, and its files by path, as its Joliet extension has them.
func readISO(image []byte) (label string, files map[string]string) {
	const supplementary = 2
	files = map[string]string{}
	for at := 16 * sector; at+sector <= len(image) && bytes.HasPrefix(image[at+1:], []byte("CD001")); at += sector {
		if image[at] == supplementary {
			readDirectory(image, image[at+156:], "", files)
			return strings.Trim(wideText(image[at+40:at+72]), " \x00"), files
		}
	}
	return "", files
}

func readDirectory(image, directory []byte, path string, files map[string]string) {
	const recordHead, maxDepth = 33, 4
	for records := extent(image, directory); len(records) > recordHead; records = records[records[0]:] {
		nameEnd := recordHead + int(records[32])
		if int(records[0]) < nameEnd || int(records[0]) > len(records) {
			return
		}
		// The records for "." and ".." have names of one byte, which come out empty.
		name := strings.TrimSuffix(wideText(records[recordHead:nameEnd]), ";1")
		if isDirectory := records[25]&2 != 0; !isDirectory {
			files[path+name] = string(extent(image, records))
		} else if name != "" && strings.Count(path, "/") < maxDepth {
			readDirectory(image, records, path+name+"/", files)
		}
	}
}

func extent(image, record []byte) []byte {
	start := min(int64(binary.LittleEndian.Uint32(record[2:]))*sector, int64(len(image)))
	return image[start:min(start+int64(binary.LittleEndian.Uint32(record[10:])), int64(len(image)))]
}

func wideText(data []byte) string {
	var text []rune
	for ; len(data) >= 2; data = data[2:] {
		text = append(text, rune(binary.BigEndian.Uint16(data)))
	}
	return string(text)
}
