project('sample', 'c', 'cpp')

twice = shared_library('twice', 'twice.c', install: true)
executable('program', 'main.cpp', link_with: twice, install: true, install_rpath: '$ORIGIN/../lib')
