/* The table behind the module linreg_leases: which handles are alive, and which Fortran variable owns each.
 *
 * Fortran copies variables without telling anyone, as in allocate(source=), so references cannot be counted. Instead a
 * variable holds a key, and the owner is the key at the address where the lease began. Numbers are never used again,
 * so a copy that later comes to lie at that address finds no lease. */
#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

typedef struct {
  int64_t number;
  int64_t changes; /* Tells the owner from an earlier copy of it, even if the compiler skips a final procedure. */
} Key;

typedef struct {
  Key key;
  const Key* owner;
  void* handle;
  void (*destroy)(void*);
} Lease;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void* leases = NULL;
static int64_t last_number = 0;

static int compare(const void* left, const void* right) {
  const int64_t a = ((const Key*)left)->number;
  const int64_t b = ((const Key*)right)->number;
  return (a > b) - (a < b);
}

/* The caller holds the lock. */
static Lease* find(const Key* key) {
  void* const* const node = tfind(key, &leases, compare);
  return node != NULL ? *node : NULL;
}

/* Makes `key` the owner of `handle`. With no memory for that, it destroys the handle, and the key finds no lease. */
void linreg_fortran_lease(Key* key, void* handle, void (*destroy)(void*)) {
  Lease* const lease = malloc(sizeof *lease);
  pthread_mutex_lock(&lock);
  *key = (Key){++last_number, 0};
  if (lease != NULL) *lease = (Lease){*key, key, handle, destroy};
  const bool listed = lease != NULL && tsearch(lease, &leases, compare) != NULL;
  pthread_mutex_unlock(&lock);
  if (listed) return;
  destroy(handle);
  free(lease);
}

bool linreg_fortran_is_alive(const Key* key) {
  pthread_mutex_lock(&lock);
  const bool found = find(key) != NULL;
  pthread_mutex_unlock(&lock);
  return found;
}

/* The handle if `key` is its owner, and otherwise null. The key is written only if `to_change` is set. */
void* linreg_fortran_owned(Key* key, bool to_change) {
  pthread_mutex_lock(&lock);
  Lease* const lease = find(key);
  const bool owned = lease != NULL && lease->owner == key && lease->key.changes == key->changes;
  if (owned && to_change) lease->key.changes = ++key->changes;
  pthread_mutex_unlock(&lock);
  return owned ? lease->handle : NULL;
}

/* Destroys the handle if the lease began at the address of `key`. */
void linreg_fortran_release(const Key* key) {
  pthread_mutex_lock(&lock);
  Lease* const lease = find(key);
  const bool owned = lease != NULL && lease->owner == key;
  if (owned) tdelete(key, &leases, compare);
  pthread_mutex_unlock(&lock);
  if (!owned) return;
  lease->destroy(lease->handle);
  free(lease);
}
