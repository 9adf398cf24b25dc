// Package audit writes a hash-chained JSON line for every attempt and refusal,
// and reads such lines back.
//
// # Writing
//
// Lines wait in memory for one writer, which syncs a file once a second. The log counts as failing after a
// write fails, when a line has waited for 2 s, or when 2 MiB of lines are waiting. The writer keeps the lines
// and tries again. With 3 MiB waiting it drops those of refusals, and with 8 MiB other new lines too, and
// later writes how many as lines_lost. A start removes any half line, and writes torn_line.
//
// A process signs only the lines that it wrote, since otherwise it would sign whatever was put in the file
// while it was down.
//
// # Reading collected logs
//
// A repeated line is recognized within 500,000 lines. Verifying keeps track of up to 100,000 chains and
// stretches that are out of order. A file that goes on under another instance, as on a new host, counts as
// a new chain. Lines without an instance, as the first release wrote them, must be in order, and mixed
// chains of them must begin at seq 1.
package audit
