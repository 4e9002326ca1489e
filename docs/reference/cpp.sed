# A comment on the first line describes the file.
1s|^///|/// @file\n///|
# A qualified name in a comment becomes a link, so that Doxygen fails if there is no such member.
:next
s|(///.*[ (])`?([A-Z][A-Za-z]+::[a-z_0-9]+)`?|\1\\ref linreg::\2 "\2"|
t next
