lib_LTLIBRARIES = libtwice.la
libtwice_la_SOURCES = twice.c twice.h
libtwice_la_LDFLAGS = -export-symbols-regex '^twice'

bin_PROGRAMS = program
program_SOURCES = main.cpp
program_LDADD = libtwice.la
