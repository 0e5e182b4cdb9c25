// Package requirement evaluates the expressions of OpenNebula's scheduler.
package requirement

import (
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

var requirementToken = regexp.MustCompile(`"[^"]*"|!=|@>|[\w./*-]+|\S`)

// Satisfies evaluates a scheduling requirement, such as NAME="host*" & !(ID=0).
func Satisfies(facts tmpl.Vector, expression string) (matches, valid bool) {
	r := evaluator{facts: facts, tokens: requirementToken.FindAllString(expression, -1)}
	if len(r.tokens) == 0 {
		return true, true
	}
	matches = r.expression()
	valid = !r.broken && len(r.tokens) == 0
	return matches && valid, valid
}

type evaluator struct {
	facts  tmpl.Vector
	tokens []string
	broken bool
}

func (r *evaluator) next() string {
	if len(r.tokens) == 0 {
		r.broken = true
		return ""
	}
	token := r.tokens[0]
	r.tokens = r.tokens[1:]
	return token
}

// expression goes from left to right, since the server gives & and | the same precedence.
func (r *evaluator) expression() bool {
	result := r.term()
	for len(r.tokens) > 0 && (r.tokens[0] == "&" || r.tokens[0] == "|") {
		and, right := r.next() == "&", r.term()
		if and {
			result = result && right
		} else {
			result = result || right
		}
	}
	return result
}

func (r *evaluator) term() bool {
	first := r.next()
	switch first {
	case "!":
		return !r.term()
	case "(":
		result := r.expression()
		r.broken = r.next() != ")" || r.broken
		return result
	}
	fact, known := r.facts[strings.Trim(first, `"`)]
	operator, operand := r.next(), strings.Trim(r.next(), `"`)
	equal, _ := path.Match(operand, fact)
	if n, err := strconv.ParseFloat(operand, 64); err == nil {
		equal = tmpl.Decimal(fact) == n
	}
	switch operator {
	case "=", "@>":
		return known && equal
	case "!=":
		return known && !equal
	case ">":
		return known && tmpl.Decimal(fact) > tmpl.Decimal(operand)
	case "<":
		return known && tmpl.Decimal(fact) < tmpl.Decimal(operand)
	}
	r.broken = true
	return false
}
