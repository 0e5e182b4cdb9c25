package cloudinit

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// Where ISO 9660 has the fields that go-diskfs 1.9 gets wrong.
const (
	firstDescriptor = 16 * sectorSize
	labelAt         = 40
	labelSize       = 32
	pathTableSizeAt = 132
	pathTableAt     = 140

	// A directory record has its extent and then its size, each in both byte orders.
	recordExtentAt, recordExtentEnd = 2, 18
	recordNameSizeAt, recordNameAt  = 32, 33
)

// mendDescriptors pads the labels with spaces, as the standard asks. The library
// pads them with NULs, which Talos 1.12.0 takes for a part of the label.
func mendDescriptors(image []byte, label string) {
	const primary, joliet, terminator = 1, 2, 255
	padded := fmt.Sprintf("%-*s", labelSize, label)
	for at := firstDescriptor; image[at] != terminator; at += sectorSize {
		descriptor := image[at:][:sectorSize]
		switch descriptor[0] {
		case primary:
			copy(descriptor[labelAt:], padded)
		case joliet:
			for i := range labelSize / 2 {
				binary.BigEndian.PutUint16(descriptor[labelAt+2*i:], uint16(padded[i]))
			}
			linkDirectories(image, descriptor)
		}
	}
}

// linkDirectories makes the Joliet directories refer to each other as their path table says. The library
// lets them refer to the primary directories, whose names Windows cannot read. Each of ours fits in a sector.
func linkDirectories(image, descriptor []byte) {
	sector := func(field []byte) []byte {
		return image[int(binary.LittleEndian.Uint32(field))*sectorSize:][:sectorSize]
	}
	table := sector(descriptor[pathTableAt:])[:binary.LittleEndian.Uint32(descriptor[pathTableSizeAt:])]
	var directories [][]byte
	for len(table) > 0 {
		const head = 8
		nameSize := int(table[0])
		directory := sector(table[2:])
		directories = append(directories, directory)
		parent := directories[binary.LittleEndian.Uint16(table[6:])-1]
		// A directory's first record describes itself, and its second the parent.
		link(parent, table[head:head+nameSize], directory)
		link(directory, []byte{1}, parent)
		table = table[head+nameSize+nameSize%2:]
	}
}

// link points a directory's record of that name at another directory.
func link(directory, name, target []byte) {
	for record := directory; record[0] > 0; record = record[record[0]:] {
		if bytes.Equal(record[recordNameAt:][:record[recordNameSizeAt]], name) {
			copy(record[recordExtentAt:recordExtentEnd], target[recordExtentAt:])
		}
	}
}
