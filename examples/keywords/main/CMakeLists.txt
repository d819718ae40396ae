# `hil build` writes generated/ from learner.py.
idf_component_register(SRCS main.c ../generated/model.c INCLUDE_DIRS ../generated)
