CFLAGS = -O2 -g -fPIC -MMD

program: main.o libtwice.a
	$(CXX) $(LDFLAGS) $^ -o $@

libtwice.a: twice.o
	$(AR) rcs $@ $^

-include twice.d
