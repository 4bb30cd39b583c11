/* loader FLAGS FILE FLAGS FILE: loads two copies of library.c, and passes handles both ways. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef void Step(void);
typedef void Exchange(intptr_t* numbers, int as_integers);

int main(int count, char** words) {
  void* libraries[2];
  for (int each = 0; each < 2; ++each) {
    libraries[each] = dlopen(words[2 + 2 * each], atoi(words[1 + 2 * each]));
    if (libraries[each] == NULL) return fputs(dlerror(), stderr), 2;
  }
  ((Step*)dlsym(libraries[0], "start"))();
  for (int maker = 0; maker < 2; ++maker) {
    for (int as_integers = 0; as_integers < 2; ++as_integers) {
      intptr_t numbers[64];
      ((Exchange*)dlsym(libraries[maker], "make"))(numbers, as_integers);
      ((Exchange*)dlsym(libraries[1 - maker], "use"))(numbers, as_integers);
      ((Step*)dlsym(libraries[maker], "check_callbacks"))();
    }
  }
  ((Step*)dlsym(libraries[1], "finish"))();
  puts("correct");
}
