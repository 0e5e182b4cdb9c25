package hunt

import (
	"pgregory.net/rapid"
)

// A sequence is plain data, so that rapid can shrink it. Its numbers mean something only to a world.
type sequence struct {
	// Start chooses the first program.
	Start dice
	// SameNames gives the second stack the project and name of the first, as in another backend.
	SameNames bool
	Steps     []step
	// World chooses what the server is like.
	World dice
}

// A step is some edits and moves by hand, and then one command.
type step struct {
	// Second is set if it is the second stack's.
	Second bool
	Edits  []dice
	ByHand []dice
	// Command chooses the command, and Cut the request at which it is killed or cancelled.
	Command, Cut dice
	// Mend follows the remedies at once if the command fails.
	Mend bool
}

// dice is a supply of choices. When it runs out, every choice is the first.
type dice []int

// roll returns a number below n.
func (d *dice) roll(n int) int {
	if len(*d) == 0 || n == 0 {
		return 0
	}
	next := (*d)[0]
	*d = (*d)[1:]
	return next % n
}

// oneIn is true once in n times, and never for the smallest dice.
func (d *dice) oneIn(n int) bool { return d.roll(n) == n-1 }

func pick[T any](d *dice, choices ...T) (chosen T) {
	if len(choices) == 0 {
		return chosen
	}
	return choices[d.roll(len(choices))]
}

// die is drawn bit by bit, since rapid's integers favour the small ones.
var die = rapid.Custom(func(t *rapid.T) (n int) {
	for bit := range 10 {
		if rapid.Bool().Draw(t, "bit") {
			n |= 1 << bit
		}
	}
	return n
})

func diceOf(n int) *rapid.Generator[dice] {
	return rapid.Map(rapid.SliceOfN(die, n, n), func(rolls []int) dice { return rolls })
}

var steps = rapid.Custom(func(t *rapid.T) step {
	return step{
		Second:  die.Draw(t, "stack")%6 == 5,
		Edits:   rapid.SliceOfN(diceOf(6), 0, 3).Draw(t, "edits"),
		ByHand:  rapid.SliceOfN(diceOf(7), 0, 2).Draw(t, "by hand"),
		Command: diceOf(4).Draw(t, "command"),
		Cut:     diceOf(7).Draw(t, "cut"),
		Mend:    rapid.Bool().Draw(t, "mend"),
	}
})

var sequences = rapid.Custom(func(t *rapid.T) sequence {
	return sequence{
		Start:     diceOf(32).Draw(t, "start"),
		SameNames: rapid.Bool().Draw(t, "same names"),
		Steps:     rapid.SliceOfN(steps, 1, 6).Draw(t, "steps"),
		World:     diceOf(24).Draw(t, "world"),
	}
})
