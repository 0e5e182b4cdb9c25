package proxmoxsim

import (
	"fmt"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// retention is a parsed prune-backups option.
type retention config.Settings

// periods are the options of a retention in the order in which they choose, each with what tells one period from the next.
var periods = []struct {
	option string
	of     func(time.Time) string
}{
	{"keep-last", time.Time.String},
	{"keep-hourly", func(t time.Time) string { return t.Format("2006-01-02 15") }},
	{"keep-daily", func(t time.Time) string { return t.Format(time.DateOnly) }},
	{"keep-weekly", func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
	{"keep-monthly", func(t time.Time) string { return t.Format("2006-01") }},
	{"keep-yearly", func(t time.Time) string { return t.Format("2006") }},
}

// limit is the most backups that it keeps, or zero if it keeps all.
func (r retention) limit() (total int) {
	if config.Settings(r).On("keep-all") {
		return 0
	}
	for _, period := range periods {
		total += config.Settings(r).Number(period.option, 0)
	}
	return total
}

// surplus returns the backups of one guest that it does not keep (prune_mark_backup_group in Storage.pm).
// Protected ones are kept, and do not count.
func (r retention) surplus(group []*volume) []*volume {
	if r.limit() == 0 {
		return nil
	}
	group = slices.DeleteFunc(slices.Clone(group), func(vol *volume) bool { return vol.archive.protected })
	slices.SortFunc(group, func(a, b *volume) int { return b.takenAt().Compare(a.takenAt()) })
	keeps := map[*volume]bool{}
	for _, period := range periods {
		choose(group, keeps, config.Settings(r).Number(period.option, 0), period.of)
	}
	return slices.DeleteFunc(group, func(vol *volume) bool { return keeps[vol] })
}

// choose keeps the newest backup of so many periods that have none kept yet, and rules out the others of those periods.
func choose(newestFirst []*volume, keeps map[*volume]bool, count int, periodOf func(time.Time) string) {
	covered, chosen := map[string]bool{}, map[string]bool{}
	for vol, kept := range keeps {
		if kept {
			covered[periodOf(vol.takenAt())] = true
		}
	}
	for _, vol := range newestFirst {
		period := periodOf(vol.takenAt())
		if _, decided := keeps[vol]; decided || covered[period] {
			continue
		}
		if !chosen[period] && len(chosen) >= count {
			return
		}
		keeps[vol] = !chosen[period]
		chosen[period] = true
	}
}
