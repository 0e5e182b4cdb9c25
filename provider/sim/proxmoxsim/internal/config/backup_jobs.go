package config

import (
	"cmp"
	"regexp"
	"strings"
)

// Retention reads prune-backups as the server stores it: without a count above zero, it keeps all (validate_prune_backups).
func Retention(text string) Settings {
	keep := ParseAs("prune-backups", text)
	delete(keep, "keep-all")
	for _, count := range keep {
		if ToFloat(count) > 0 {
			return keep
		}
	}
	return Settings{"keep-all": "1"}
}

func verifyRetention(text string) error {
	conflicts := ParseAs("prune-backups", text).On("keep-all") && !Retention(text).On("keep-all")
	return cmp.Or(properties["prune-backups"].verify(text), failIf(conflicts, "keep-all cannot be set together with other options."))
}

// calendarEvent follows the manual's appendix on calendar events, since the server's parser is not in Perl.
var calendarEvent = func() *regexp.Regexp {
	list := func(item string) string { return `(` + item + `)(,(` + item + `))*` }
	values := func(number string) string {
		return `(\*(/\d+)?|` + list(`(`+number+`)(\.\.(`+number+`))?(/\d+)?`) + `)`
	}
	const day = `(mon(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|fri(day)?|sat(urday)?|sun(day)?)`
	days, minutes := list(day+`(\.\.`+day+`)?`), values(`[0-5]?\d`)
	date := `(` + values(`\d{4}`) + `-)?` + values(`0?[1-9]|1[0-2]`) + `-` + values(`0?[1-9]|[12]\d|3[01]`)
	clock := `(` + values(`[01]?\d|2[0-3]`) + `:)?` + minutes + `(:` + minutes + `)?`
	words := `(minutely|hourly|daily|weekly|monthly|quarterly|semiannually|semi-annually|yearly|annually)`
	return regexp.MustCompile(`(?i)^(` + words + ` |(` + days + ` )?(` + date + ` )?(` + clock + ` )?)(UTC )?$`)
}()

func verifyCalendarEvent(text string) error {
	words := strings.Join(strings.Fields(text), " ") + " "
	return cmp.Or(builtinKind("str<128")(text),
		failIf(!calendarEvent.MatchString(words), "invalid calendar event '%s' - unable to parse calendar event", text))
}
