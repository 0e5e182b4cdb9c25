package api

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// UPID identifies a task: UPID:node:pid:pstart:starttime:type:id:user:
type UPID string

func (u UPID) field(i int) string {
	if fields := strings.Split(string(u), ":"); len(fields) >= 9 && fields[0] == "UPID" {
		return fields[i]
	}
	return ""
}

// Node is where the task runs. It is empty if the id is malformed.
func (u UPID) Node() string { return u.field(1) }

// PID is the task's process id, in hex.
func (u UPID) PID() string { return u.field(2) }

// StartTime is when the task began, in seconds of its node's clock.
func (u UPID) StartTime() int64 {
	seconds, _ := strconv.ParseInt(u.field(4), 16, 64)
	return seconds
}

// Kind is the task's type, such as qmstart.
func (u UPID) Kind() string { return u.field(5) }

// Subject is what the task works on, such as a VMID or the name of a file.
func (u UPID) Subject() string { return u.field(6) }

// User is the login or token that began the task.
func (u UPID) User() string { return u.field(7) }

// About reports whether the task works on a VM. A reassign's id is "100-scsi1>101-scsi1".
func (u UPID) About(vmid int) bool {
	return slices.ContainsFunc(strings.Split(u.Subject(), ">"), func(id string) bool {
		id, _, _ = strings.Cut(id, "-")
		return id == fmt.Sprint(vmid)
	})
}

func (u UPID) String() string {
	return fmt.Sprintf("task %s on %s", strings.TrimSpace(u.Kind()+" "+u.Subject()), u.Node())
}
