package opennebulasim

import (
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

// filtered applies the owner and range parameters that most pool calls begin with.
func filtered[T resource](c *Cloud, all []T, a args) ([]T, *Error) {
	who, start, end, caller := a.int(0), a.int(1), a.int(2), c.cause.user
	if who < -4 {
		return nil, fail(codeArgument, "Incorrect filter_flag")
	}
	var found []T
	for _, candidate := range slices.Backward(all) {
		o := candidate.base()
		mine, ours := o.uid == caller.id, o.gid == caller.gid
		owned := who == o.uid || who == -1 && (mine || ours) || who == -2 || who == -3 && mine || who == -4 && ours
		inRange := end < -1 || o.id >= start && (end == -1 || start == -1 || o.id <= end)
		if owned && inRange && (mine || caller.may(use, o)) {
			found = append(found, candidate)
		}
	}
	if end < -1 {
		found = found[min(max(start, 0), len(found)):]
		found = found[:min(-end, len(found))]
	}
	return found, nil
}

func poolXML[T resource](c *Cloud, tag string, members []T, view view) string {
	var b strings.Builder
	for _, member := range members {
		b.WriteString(member.xml(c, view))
	}
	return xmldoc.Element(tag, b.String())
}

func filteredPool[T resource](c *Cloud, k kind[T]) handler {
	return func(a args) (any, *Error) {
		found, err := filtered(c, inOrder(k.pool(c)), a)
		return poolXML(c, k.poolTag, found, listed), err
	}
}

func wholePool[T resource](c *Cloud, k kind[T]) handler {
	return func(args) (any, *Error) { return filteredPool(c, k)(args{-2, -1, -1}) }
}

func vmPool(c *Cloud, extended bool) handler {
	return func(a args) (any, *Error) {
		wanted := a.int(3)
		if wanted < -2 || wanted >= len(vmStates) {
			return nil, fail(codeArgument, "Incorrect state filter %d", wanted)
		}
		if a.text(4) != "" {
			return nil, fail(codeInternal, "%s search is not supported by the SQL backend", pick(c.version >= 610, "JSON query", "Full text"))
		}
		inState := slices.DeleteFunc(inOrder(c.vms), func(v *vm) bool {
			state, _ := stateNumbers(v.state)
			return wanted >= 0 && state != wanted || wanted == -1 && v.state == "DONE"
		})
		found, err := filtered(c, inState, a)
		var b strings.Builder
		for _, v := range found {
			if extended {
				b.WriteString(v.xml(c, listed))
			} else {
				b.WriteString(v.abridgedXML(c))
			}
		}
		return xmldoc.Element(vmKind.poolTag, b.String()), err
	}
}
